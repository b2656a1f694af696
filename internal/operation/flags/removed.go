package flags

import (
	"fmt"
	"strings"
)

// adviceOnRemoved is for the flags that kubernetes-sigs/metrics-server once took and now refuses, as this server
// does. They live on in values files.
func adviceOnRemoved(name string) string {
	switch strings.ReplaceAll(name, "_", "-") {
	case "logtostderr", "alsologtostderr", "one-output", "stderrthreshold":
		return "logs always go to standard error"
	case "log-dir", "log-file", "log-file-max-size", "skip-log-headers":
		return "no log file is written, so use kubectl logs"
	case "add-dir-header", "skip-headers", "log-backtrace-at":
		return "for another form of log, use --logging-format=json"
	case "source":
		return "the --kubelet-* flags say how kubelets are read"
	}
	return ""
}

// cutRemoved also takes the form with one dash, since pflag would read -logtostderr as -l ogtostderr.
func cutRemoved(args []string) (rest []string, problems []error) {
	for _, arg := range args {
		written, _, _ := strings.Cut(arg, "=")
		name := strings.TrimPrefix(strings.TrimPrefix(written, "-"), "-")
		if advice := adviceOnRemoved(name); advice != "" && name != written {
			problems = append(problems, fmt.Errorf(
				"%s no longer exists: %s. Remove it from the container's args, or from args in your Helm values",
				written, advice))
		} else {
			rest = append(rest, arg)
		}
	}
	return rest, problems
}
