package inlet

import "unsafe"

//go:wasmimport inlet:plugin/types@1.1.0 [method]batch.schema-id
func importSchemaID(batch uint32) uint64

//go:wasmimport inlet:plugin/types@1.1.0 [method]batch.table
func importTable(batch uint32, result unsafe.Pointer)

//go:wasmimport inlet:plugin/types@1.1.0 [method]batch.output
func importOutput(batch uint32, result unsafe.Pointer)

//go:wasmimport inlet:plugin/types@1.1.0 [method]batch.row-count
func importRowCount(batch uint32) uint32

//go:wasmimport inlet:plugin/types@1.1.0 [method]batch.kinds
func importKinds(batch uint32, result unsafe.Pointer)

//go:wasmimport inlet:plugin/types@1.1.0 [method]batch.commit-times
func importCommitTimes(batch uint32, result unsafe.Pointer)

//go:wasmimport inlet:plugin/types@1.1.0 [method]batch.column
func importColumn(batch, index uint32, result unsafe.Pointer)

//go:wasmimport inlet:plugin/types@1.1.0 [resource-drop]batch
func importDropBatch(batch uint32)

//go:wasmimport inlet:plugin/log@1.1.0 write
func importLog(level uint32, message string)

//go:wasmimport inlet:plugin/retry@1.1.0 may-help
func importRetryMayHelp()

//go:wasmimport inlet:plugin/state@1.1.0 get
func importGetState(key string, result unsafe.Pointer)

//go:wasmimport inlet:plugin/state@1.1.0 set
func importSetState(key string, value unsafe.Pointer, length uint32)

//go:wasmimport inlet:plugin/state@1.1.0 delete
func importDeleteState(key string)

// returnArea has room for the largest result, a table.
var returnArea rawTable

// receive calls an import, and copies its result out of the inbox.
func receive[Raw, T any](call func(result unsafe.Pointer), lift func(Raw) T) T {
	prepareInbox(0)
	call(unsafe.Pointer(&returnArea))
	result := lift(*(*Raw)(unsafe.Pointer(&returnArea)))
	emptyInbox()
	return result
}

type batchHandle uint32

func (b batchHandle) schemaID() uint64 { return importSchemaID(uint32(b)) }

func (b batchHandle) rowCount() int { return int(importRowCount(uint32(b))) }

func (b batchHandle) table() *Table {
	return receive(func(result unsafe.Pointer) { importTable(uint32(b), result) }, rawTable.lift)
}

func (b batchHandle) output() *Table {
	return receive(func(result unsafe.Pointer) { importOutput(uint32(b), result) }, rawTable.lift)
}

func (b batchHandle) kinds() []RowKind {
	return receive(func(result unsafe.Pointer) { importKinds(uint32(b), result) }, list[RowKind].clone)
}

func (b batchHandle) commitTimes() []int64 {
	data := receive(func(result unsafe.Pointer) { importCommitTimes(uint32(b), result) }, list[byte].clone)
	return reinterpret[int64](data)
}

func (b batchHandle) column(index int) Buffers {
	return receive(func(result unsafe.Pointer) { importColumn(uint32(b), uint32(index), result) }, rawColumnData.lift)
}

type componentHost struct{}

func init() { host = componentHost{} }

func (componentHost) log(level uint32, message string) { importLog(level, validUTF8(message)) }

func (componentHost) getState(key string) (value []byte, found bool) {
	value = receive(func(result unsafe.Pointer) { importGetState(key, result) }, func(raw rawOptional[list[byte]]) []byte {
		if found = raw.present; !found {
			return nil
		}
		return raw.value.clone()
	})
	return value, found
}

func (componentHost) setState(key string, value []byte) {
	importSetState(key, unsafe.Pointer(unsafe.SliceData(value)), uint32(len(value)))
}

func (componentHost) retryMayHelp() { importRetryMayHelp() }

func (componentHost) deleteState(key string) { importDeleteState(key) }
