package plugin

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/metadata"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// completerName begins the name of the program that kubectl runs to complete a plugin's arguments. The user creates
// that program as a symbolic link to this one.
const completerName = "kubectl_complete-"

// completionTimeout keeps the shell from hanging when the cluster does not answer.
const completionTimeout = 5 * time.Second

func completing(candidates func(context.Context) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		matching := slices.DeleteFunc(candidates(ctx), func(c string) bool { return !strings.HasPrefix(c, typed) })
		slices.Sort(matching)
		return slices.Compact(matching), cobra.ShellCompDirectiveNoFileComp
	}
}

// objects lists the metadata of a resource. It returns nil on any error, because completion cannot show errors.
func objects(ctx context.Context, kube *genericclioptions.ConfigFlags, resource string) []metav1.PartialObjectMetadata {
	config, err := restConfig(kube)
	if err != nil {
		return nil
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil
	}
	var namespace string
	if resource == "pods" {
		namespace, _, _ = kube.ToRawKubeConfigLoader().Namespace()
	}
	list, err := client.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).
		List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	return list.Items
}

func namesOf(kube *genericclioptions.ConfigFlags, resource string) cobra.CompletionFunc {
	return completing(func(ctx context.Context) (names []string) {
		for _, object := range objects(ctx, kube, resource) {
			names = append(names, object.Name)
		}
		return names
	})
}

func addClusterCompletions(root *cobra.Command, kube *genericclioptions.ConfigFlags) {
	utilruntime.Must(root.RegisterFlagCompletionFunc("namespace", namesOf(kube, "namespaces")))
	for flag, names := range map[string]func(clientcmdapi.Config) []string{
		"context": func(c clientcmdapi.Config) []string { return slices.Collect(maps.Keys(c.Contexts)) },
		"cluster": func(c clientcmdapi.Config) []string { return slices.Collect(maps.Keys(c.Clusters)) },
		"user":    func(c clientcmdapi.Config) []string { return slices.Collect(maps.Keys(c.AuthInfos)) },
	} {
		utilruntime.Must(root.RegisterFlagCompletionFunc(flag, completing(func(context.Context) []string {
			config, _ := kube.ToRawKubeConfigLoader().RawConfig()
			return names(config)
		})))
	}
}

func (o *options) addCompletions(command *cobra.Command) {
	byFlag := map[string]cobra.CompletionFunc{
		"output":  completing(func(context.Context) []string { return formats() }),
		"sort-by": completing(func(context.Context) []string { return o.columnNames() }),
		"node":    namesOf(o.kube, "nodes"),
	}
	switch o.subject {
	case ofPods:
		command.ValidArgsFunction = namesOf(o.kube, "pods")
	case ofWorkloads, ofSizing, ofVolumes:
		command.ValidArgsFunction = cobra.NoFileCompletions
	case ofNamespaces:
		command.ValidArgsFunction = namesOf(o.kube, "namespaces")
	case ofNodes:
		command.ValidArgsFunction = namesOf(o.kube, "nodes")
		byFlag["group-by"] = completing(func(ctx context.Context) (keys []string) {
			for _, node := range objects(ctx, o.kube, "nodes") {
				keys = slices.AppendSeq(keys, maps.Keys(node.Labels))
			}
			return keys
		})
	}
	for flag, complete := range byFlag {
		utilruntime.Must(command.RegisterFlagCompletionFunc(flag, complete))
	}
}
