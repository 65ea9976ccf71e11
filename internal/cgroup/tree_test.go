package cgroup

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOwnGroupsAreFoundInEachLayout(t *testing.T) {
	for name, c := range map[string]struct {
		memberships, mounts string
		want                map[string]place
	}{
		"v2": {
			"0::/system.slice/cubby.service\n",
			"30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
			map[string]place{"": {"/sys/fs/cgroup/system.slice/cubby.service", "/sys/fs/cgroup"}},
		},
		"v1 in a container, with joined controllers": {
			"4:cpu,cpuacct:/docker/ab/c\n3:memory:/elsewhere\n",
			"40 39 0:30 /docker/ab /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n41 39 0:31 /docker/ab /cg/memory ro - cgroup cgroup rw,memory\n",
			map[string]place{cpu: {"/cg/cpu/c", "/cg/cpu"}, cpuacct: {"/cg/cpu/c", "/cg/cpu"}},
		},
	} {
		if got := ownGroups(c.memberships, c.mounts); !maps.Equal(got, c.want) {
			t.Errorf("%s: found %v, want %v", name, got, c.want)
		}
	}
}

// A directory stands in for cgroup v2, which a host with v1 controllers cannot offer.
func TestV2FilesAreWrittenAndRead(t *testing.T) {
	parent := t.TempDir()
	g := (&Tree{v2: true, parents: map[string]string{cpu: parent, memory: parent, pids: parent}}).Group("a")
	if err := g.Create(); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"cpu.max": "", "memory.max": "", "pids.max": "", "cpu.stat": "usage_usec 1500\nuser_usec 9\n",
		"memory.stat": "anon 100\nfile 5000\nshmem 20\nshmem_thp 7\n", "memory.events": "oom 2\noom_kill 1\n",
	} {
		if err := os.WriteFile(filepath.Join(g.Dirs[memory], name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := g.Set(Limits{CPUs: 0.5, MemoryBytes: 4096, Tasks: 9}); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"cpu.max": "50000 100000", "memory.max": "4096", "pids.max": "9"} {
		if got, _ := os.ReadFile(filepath.Join(g.Dirs[memory], name)); string(got) != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if g.CPU() != 1500*time.Microsecond || g.Memory() != 120 || !g.OOMKilled() {
		t.Errorf("read %v, %d bytes, killed: %t", g.CPU(), g.Memory(), g.OOMKilled())
	}
}
