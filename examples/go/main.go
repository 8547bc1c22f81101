// A sandboxed run from Go, through the C API, which a context can cancel.
package main

// #cgo pkg-config: sandlock
// #include <sandlock/sandlock.h>
// #include <stdlib.h>
import "C"

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"
	"unsafe"
)

// Result is how a command ended.
type Result struct {
	Reason string
	Stdout []byte
}

// cStrings frees all that it has made at once.
type cStrings []*C.char

func (made *cStrings) add(text string) *C.char {
	pointer := C.CString(text)
	*made = append(*made, pointer)
	return pointer
}

func (made *cStrings) free() {
	for _, pointer := range *made {
		C.free(unsafe.Pointer(pointer))
	}
}

func goError(failure *C.sandlock_error) error {
	defer C.sandlock_error_free(failure)
	return errors.New(C.GoString(C.sandlock_error_message(failure)))
}

// Run runs a command in a fresh sandbox. When the context is done, its whole tree is ended.
func Run(ctx context.Context, options [][2]string, argv ...string) (Result, error) {
	var failure *C.sandlock_error
	var texts cStrings
	defer texts.free()

	policy := C.sandlock_policy_new(&failure)
	if policy == nil {
		return Result{}, goError(failure)
	}
	defer C.sandlock_policy_free(policy)
	for _, option := range options {
		if C.sandlock_policy_set(policy, texts.add(option[0]), texts.add(option[1]), &failure) < 0 {
			return Result{}, goError(failure)
		}
	}
	sandbox := C.sandlock_sandbox_per_command(policy, nil, &failure)
	if sandbox == nil {
		return Result{}, goError(failure)
	}
	defer C.sandlock_sandbox_free(sandbox)

	words := make([]*C.char, len(argv)+1)
	for at, word := range argv {
		words[at] = texts.add(word)
	}
	command := C.sandlock_command_new(&words[0], &failure)
	if command == nil {
		return Result{}, goError(failure)
	}
	defer C.sandlock_command_free(command)
	process := C.sandlock_spawn(sandbox, command, &failure)
	if process == nil {
		return Result{}, goError(failure)
	}
	defer C.sandlock_process_free(process)

	ended := make(chan *C.sandlock_result)
	go func() { ended <- C.sandlock_process_wait(process, &failure) }()
	var result *C.sandlock_result
	select {
	case result = <-ended:
	case <-ctx.Done():
		C.sandlock_process_end(process, -1, nil)
		result = <-ended
	}
	if result == nil {
		return Result{}, goError(failure)
	}
	defer C.sandlock_result_free(result)

	var size C.size_t
	stdout := C.sandlock_result_text(result, texts.add("stdout"), &size)
	return Result{
		Reason: C.GoString(C.sandlock_result_text(result, texts.add("reason"), nil)),
		Stdout: C.GoBytes(unsafe.Pointer(stdout), C.int(size)),
	}, nil
}

func main() {
	options := [][2]string{{"max_memory", "256M"}, {"env", "WHO=Go"}}
	result, err := Run(context.Background(), options, "sh", "-c", "echo hello from $WHO")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("captured: %s", result.Stdout)

	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	if result, err = Run(ctx, nil, "sleep", "60"); err != nil {
		log.Fatal(err)
	}
	fmt.Println("ended by:", result.Reason)

	_, err = Run(context.Background(), [][2]string{{"fs_writeable", "."}}, "true")
	fmt.Println("refused:", err)
}
