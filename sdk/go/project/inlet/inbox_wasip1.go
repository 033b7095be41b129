package inlet

import "unsafe"

// The inbox is where the host puts strings and lists. It's outside Go's heap, because allocating there may start the
// collector, which reads the clock, and a component that calls out of cabi_realloc traps. Whatever arrives is copied
// to the heap at once and the inbox is emptied, so nothing is pinned and the collector runs as usual.
var inbox struct{ start, next, end uintptr }

const wasmPageSize = 64 << 10

// The WASI adapter takes its stack and state from here while the runtime starts, and keeps them.
func init() { inbox.start = inbox.next }

func emptyInbox() { inbox.next = inbox.start }

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

// The host only allocates anew, as strings are UTF-8 on both sides.
//
//go:wasmexport cabi_realloc
//go:nosplit
func cabiRealloc(_, _, align, size uintptr) uintptr {
	address := (inbox.next + align - 1) &^ (align - 1)
	if address+size > inbox.end {
		// Memory can't be given back. Doubling keeps all that's abandoned below the size of what's in use.
		room := (max(size, 2*(inbox.end-inbox.start)) + wasmPageSize - 1) &^ (wasmPageSize - 1)
		if address = uintptr(sbrk(room)); address == 0 {
			panic("out of memory")
		}
		inbox.start, inbox.end = address, address+room
	}
	inbox.next = address + size
	return address
}

// prepareInbox precedes a call that fills the inbox. Growing the stack may read the clock too, so its large frame
// makes that happen now, and not on the way into sbrk. The index only keeps the compiler from removing the frame.
//
//go:noinline
func prepareInbox(index uint8) byte {
	var frame [512]byte
	frame[index] = index
	return frame[0]
}
