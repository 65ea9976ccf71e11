// Package cgroup puts each sandbox in a control group, v1 or v2, which holds it
// to its CPU and memory and meters both.
package cgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The controllers in use. cpuacct is v1's meter.
const (
	cpu     = "cpu"
	cpuacct = "cpuacct"
	memory  = "memory"
	pids    = "pids"
)

// groupName says which process made a cgroup.
func groupName(name string) string { return fmt.Sprintf("cubby-%d-%s", os.Getpid(), name) }

// Tree is where this process may make cgroups.
type Tree struct {
	v2      bool
	parents map[string]string // by controller; only those that work
	causes  map[string]error  // why each of the others does not
}

// Gap is a limit that this host cannot enforce.
type Gap struct {
	Limit string // as in the configuration
	Cause error
}

// Discover finds out, by trying, which controllers this process can use.
func Discover() *Tree {
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	own := ownGroups(string(memberships), string(mounts))
	if _, hasV1 := own[memory]; !hasV1 && own[""].dir != "" {
		return discoverV2(own[""])
	}
	t := &Tree{parents: map[string]string{}, causes: map[string]error{}}
	for _, controller := range []string{cpu, cpuacct, memory, pids} {
		if place, ok := own[controller]; ok {
			t.try(place.dir, controller)
		} else {
			t.causes[controller] = fmt.Errorf("the %s controller is not mounted", controller)
		}
	}
	return t
}

// discoverV2 takes the nearest cgroup, from our own upwards, that works for memory.
func discoverV2(own place) *Tree {
	t := &Tree{v2: true, parents: map[string]string{}, causes: map[string]error{}}
	controllers := []string{cpu, memory, pids}
	vacate(own.dir)
	for dir := own.dir; ; dir = filepath.Dir(dir) {
		clear(t.parents)
		// Memory goes first: enabling only the others in an occupied cgroup would make it threaded.
		for _, controller := range []string{memory, cpu, pids} {
			if err := enable(dir, controller); err != nil {
				t.causes[controller] = err
			} else {
				t.try(dir, controller)
			}
			if t.parents[memory] == "" {
				break
			}
		}
		if t.parents[memory] != "" {
			return t
		}
		if dir == own.mount {
			for _, controller := range controllers {
				t.causes[controller] = fmt.Errorf("neither %s nor a cgroup above it can be written", own.dir)
			}
			return t
		}
	}
}

// vacate moves this process, if it is alone in its v2 cgroup, to a child of it.
// A cgroup cannot have both processes and limited children.
func vacate(dir string) {
	self := strconv.Itoa(os.Getpid())
	members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	if strings.TrimSpace(string(members)) != self {
		return
	}
	leaf := filepath.Join(dir, "server")
	if os.MkdirAll(leaf, 0o755) == nil {
		_ = writeFile(filepath.Join(leaf, "cgroup.procs"), self) // if not, a cgroup further up is tried
	}
}

func enable(dir, controller string) error {
	path := filepath.Join(dir, "cgroup.subtree_control")
	if enabled, _ := os.ReadFile(path); slices.Contains(strings.Fields(string(enabled)), controller) {
		return nil
	}
	if err := writeFile(path, "+"+controller); err != nil {
		return fmt.Errorf("the %s controller is not delegated: %w", controller, err)
	}
	return nil
}

// try adopts parent for a controller if a process can be started in a limited group there.
func (t *Tree) try(parent, controller string) {
	probe := &Group{V2: t.v2, Dirs: map[string]string{controller: filepath.Join(parent, groupName("probe-"+rand.Text()))}}
	cmd := exec.Command("/bin/sh", "-c", ":")
	err := probe.Create()
	if err == nil {
		err = probe.Set(Limits{CPUs: 0.1, MemoryBytes: 64 << 20, Tasks: 16})
	}
	if err == nil {
		err = probe.Spawn(cmd)
	}
	if err == nil {
		err = cmd.Wait()
	}
	if t.causes[controller] = errors.Join(err, probe.Remove()); t.causes[controller] == nil {
		t.parents[controller] = parent
	}
}

// Gaps lists the limits that no group of this tree enforces.
func (t *Tree) Gaps() []Gap {
	var gaps []Gap
	for _, pair := range [][2]string{{cpu, "cpus"}, {memory, "memory"}} {
		if t.parents[pair[0]] == "" {
			gaps = append(gaps, Gap{Limit: pair[1], Cause: t.causes[pair[0]]})
		}
	}
	return gaps
}

// Version is 1 or 2.
func (t *Tree) Version() int {
	if t.v2 {
		return 2
	}
	return 1
}

// Group names a group, which Create then makes.
func (t *Tree) Group(name string) *Group {
	g := &Group{V2: t.v2, Dirs: map[string]string{}, meters: map[string]*os.File{}}
	for controller, parent := range t.parents {
		g.Dirs[controller] = filepath.Join(parent, groupName(name))
	}
	return g
}

// place is a cgroup's directory, and the mount point that it is under.
type place struct{ dir, mount string }

// ownGroups maps each v1 controller, and "" for v2, to this process's cgroup.
func ownGroups(memberships, mountinfo string) map[string]place {
	own := map[string]place{}
	for membership := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSpace(membership), ":", 3)
		if len(fields) < 3 {
			continue
		}
		for controller := range strings.SplitSeq(fields[1], ",") {
			if found, ok := locate(controller, fields[2], mountinfo); ok {
				own[controller] = found
			}
		}
	}
	return own
}

func locate(controller, path, mountinfo string) (place, bool) {
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, filesystem := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(filesystem) < 3 {
			continue
		}
		isV2 := controller == "" && filesystem[0] == "cgroup2"
		isV1 := filesystem[0] == "cgroup" && slices.Contains(strings.Split(filesystem[2], ","), controller)
		// A container may have only part of the hierarchy mounted.
		if below, err := filepath.Rel(mount[3], path); (isV1 || isV2) && err == nil && filepath.IsLocal(below) {
			return place{dir: filepath.Join(mount[4], below), mount: mount[4]}, true
		}
	}
	return place{}, false
}
