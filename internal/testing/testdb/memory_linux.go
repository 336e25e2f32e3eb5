package testdb

import "syscall"

// memoryFolder returns a folder in memory that has room for some servers and
// lets programs run, or "". A container's is often too small.
func memoryFolder() string {
	const dir, room = "/dev/shm", 4 << 30
	var fs syscall.Statfs_t
	if syscall.Statfs(dir, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < room || fs.Flags&(syscall.MS_NOEXEC|syscall.MS_RDONLY) != 0 {
		return ""
	}
	return dir
}
