package inlet

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// misuse is a panic of the SDK's own, whose text is meant for the user.
type misuse string

func failf(format string, arguments ...any) {
	panic(misuse(fmt.Sprintf(format, arguments...)))
}

// guard turns a panic into an error, so that the host gets its text in place of a trap.
func guard(run func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case misuse:
			err = fmt.Errorf("%s%s", cause, panicSite())
		default:
			err = fmt.Errorf("panic: %v%s", cause, panicSite())
		}
	}()
	return run()
}

// panicSite finds the innermost line of the main package on the stack.
func panicSite() string {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for {
		frame, more := frames.Next()
		if strings.HasPrefix(frame.Function, "main.") {
			return fmt.Sprintf(" (%s:%d)", path.Base(frame.File), frame.Line)
		}
		if !more {
			return ""
		}
	}
}
