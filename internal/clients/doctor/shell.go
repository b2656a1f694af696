package doctor

import (
	"regexp"
	"slices"
	"strings"
)

// shell writes commands to paste. They go to the cluster that the doctor's own flags chose.
type shell struct{ kubeconfig, context string }

func (s shell) kubectl(args ...string) string { return s.command("kubectl", "--context", args) }
func (s shell) helm(args ...string) string    { return s.command("helm", "--kube-context", args) }

func (s shell) command(program, contextFlag string, args []string) string {
	words := []string{program}
	if s.kubeconfig != "" {
		words = append(words, "--kubeconfig", s.kubeconfig)
	}
	if s.context != "" {
		words = append(words, contextFlag, s.context)
	}
	return quote(append(words, args...)...)
}

// quote joins words into a shell command. Many words come from the cluster, and may contain any character.
func quote(words ...string) string {
	plain := regexp.MustCompile(`^[\w.,:/=@-]+$`)
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plain.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
