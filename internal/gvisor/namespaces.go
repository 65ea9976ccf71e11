package gvisor

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// CheckNamespaces finds out in a millisecond whether this user could start gVisor.
// The error's first line is the cause, and the rest is the fix.
func CheckNamespaces() error {
	cmd := exec.Command("/bin/sh", "-c", ":")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS, // Go then mounts, which AppArmor may be the one to refuse
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if err := cmd.Run(); err != nil {
		// Not wrapped: the kernel says ENOSPC here, which has nothing to do with a disk.
		return fmt.Errorf("gVisor needs user namespaces, and this host refuses one (%v)\n"+
			"In a container, start it with --privileged. Otherwise, allow them:\n"+
			"    sudo sysctl -e user.max_user_namespaces=65536 kernel.unprivileged_userns_clone=1 kernel.apparmor_restrict_unprivileged_userns=0", err)
	}
	return nil
}
