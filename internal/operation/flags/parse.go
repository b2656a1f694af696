// Package flags reads a command line so that one start shows all that is wrong with it. A server that
// stopped at the first mistake would cost a rollout for each.
package flags

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// Merge returns the flags of all sections as one set.
func Merge(sections cliflag.NamedFlagSets) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	for _, name := range sections.Order {
		flags.AddFlagSet(sections.FlagSets[name])
	}
	return flags
}

// Parse sets every flag that it can, and returns all that went wrong, where pflag would stop at the first.
func Parse(flags *pflag.FlagSet, args []string) []error {
	args, problems := cutRemoved(args)
	for {
		err := flags.ParseAll(args, func(*pflag.Flag, string) error { return nil })
		unknown, ok := errors.AsType[*pflag.NotExistError](err)
		if !ok || unknown.GetSpecifiedShortnames() != "" || flags.Lookup(unknown.GetSpecifiedName()) != nil {
			break
		}
		// Define it, so that the next pass gets further.
		problems = append(problems, err)
		flags.String(unknown.GetSpecifiedName(), "", "")
		flags.Lookup(unknown.GetSpecifiedName()).NoOptDefVal = "unknown"
	}
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		before := flag.Value.String()
		if err := flags.Set(flag.Name, value); err != nil {
			problems = append(problems, err)
			// A failed Set zeroes numbers, which would be reported a second time.
			if kind := flag.Value.Type(); kind == "int" || kind == "duration" {
				return flag.Value.Set(before)
			}
		}
		return nil
	})
	if err != nil {
		problems = append(problems, err)
	}
	return problems
}

// Invalid lists problems, each once and on one line.
func Invalid(problems []error) error {
	lines := []string{"invalid flags (--help lists them):"}
	for _, problem := range problems {
		if line := reason.Printable(problem.Error(), 500); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return errors.New(strings.Join(lines, "\n  "))
}

// Ignored describes the arguments that Parse took for no flag or value.
func Ignored(flags *pflag.FlagSet, args []string) (warnings []string) {
	unexplained := slices.Clone(flags.Args())
	for i := 1; i < len(args); i++ {
		name, isFlag := strings.CutPrefix(args[i-1], "--")
		flag, at := flags.Lookup(name), slices.Index(unexplained, args[i])
		if isFlag && flag != nil && flag.NoOptDefVal == "true" && at >= 0 {
			if meant, err := strconv.ParseBool(args[i]); err == nil {
				warnings = append(warnings,
					fmt.Sprintf("--%s %s turns the flag on, and ignores %[2]q; write --%[1]s=%[3]t",
						flag.Name, args[i], meant))
				unexplained = slices.Delete(unexplained, at, at+1)
			}
		}
	}
	for _, arg := range unexplained {
		warnings = append(warnings,
			fmt.Sprintf("The argument %q is ignored; write each flag as --name=value", reason.Printable(arg, 100)))
	}
	return warnings
}
