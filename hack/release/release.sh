#!/bin/sh
# Run by `make release` and `make publish`; docs/releasing.md describes the files.
#
#   release.sh          writes a whole release to dist/
#   release.sh publish  pushes the image and the chart, and writes the chart and the manifests to dist/
#
#   VERSION     such as v1.2.3
#   ARCH        architectures, separated by commas
#   REPOSITORY  where the image will be pushed (default localhost/metrics-server)
#   DOWNLOADS   the URL under which the plugin's archives will be (default https://localhost)
#   PLUGIN_OS   the plugin's systems, separated by commas (default linux,darwin,windows)
set -eu

sbom_tool=github.com/CycloneDX/cyclonedx-gomod/cmd/cyclonedx-gomod@v1.10.0
mode=${1:-release}
repository=${REPOSITORY:-localhost/metrics-server}
downloads=${DOWNLOADS:-https://localhost}
systems=${PLUGIN_OS:-linux,darwin,windows}

fail() {
	printf 'release: %s\n' "$1" >&2
	exit 1
}

check_input() {
	tools='helm kubectl'
	if [ "$mode" = publish ]; then
		[ -n "${REPOSITORY:-}" ] || fail 'name the image: make publish REPOSITORY=registry.example.com/metrics-server'
	else
		tools="$tools goreleaser sha256sum"
	fi
	printf '%s\n' "$VERSION" | grep -Eqx 'v[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?' ||
		fail "VERSION is $VERSION, and must be like v1.2.3"
	case $repository in
	*://* | *[!a-z0-9._:/-]*) fail "REPOSITORY is not an image's name: $repository" ;;
	esac
	case ${repository##*/} in
	"$repository" | *:* | '') fail "REPOSITORY must be REGISTRY/NAME, with no tag: $repository" ;;
	esac
	case $downloads in
	https://?* | http://?*) ;;
	*) fail "DOWNLOADS must be a URL: $downloads" ;;
	esac
	case $ARCH,$systems in
	*[!a-z0-9,]*) fail "ARCH and PLUGIN_OS must be names separated by commas: $ARCH, $systems" ;;
	esac
	for tool in $tools; do
		command -v "$tool" >/dev/null || fail "$tool is not on PATH"
	done
}

# build_image FLAG... sets tag to TAG@DIGEST.
build_image() {
	image=$(go run ./hack/image -version "$VERSION" -arch "$ARCH" "$@")
	tag=${image%@*}
	tag="${tag##*:}@${image#*@}"
}

write_plugin() {
	# These three settings take no variables.
	sed "s/goos: \[.*/goos: [$systems]/; s/goarch: \[.*/goarch: [$ARCH]/" .goreleaser.yaml >"$work/goreleaser.yaml"
	echo "dist: '$work/plugin'" >>"$work/goreleaser.yaml"
	# A snapshot needs no tag and no forge.
	DOWNLOADS=$downloads goreleaser release --snapshot --config "$work/goreleaser.yaml"
	mv "$work"/plugin/kubectl-usage-* "$work/plugin/krew/usage.yaml" "$out"
}

write_sboms() {
	GOBIN=$work go install "$sbom_tool"
	for program in "$out"/metrics-server-linux-*; do
		"$work/cyclonedx-gomod" bin -json -std -noserial -notimestamp -version "$VERSION" \
			-output "$program.cdx.json" "$program"
	done
}

write_chart() {
	cp -R charts/metrics-server "$work/chart"
	sed "s|^  metrics-server/image: .*|  metrics-server/image: $repository:$tag|" \
		charts/metrics-server/Chart.yaml >"$work/chart/Chart.yaml"
	# Helm keeps the files' times.
	find "$work/chart" -exec env TZ=UTC touch -t 200001010000 {} +
	helm package "$work/chart" --version "${VERSION#v}" --app-version "$(printf %s "${VERSION#v}" | tr + _)" \
		--destination "$out" >/dev/null
}

# write_manifests FILE COMPONENT...
write_manifests() {
	file=$1
	shift
	{
		echo 'resources: [manifests/base]'
		echo "images: [{name: registry.example.com/metrics-server, newName: '$repository',"
		echo "  newTag: '${tag%@*}', digest: '${tag#*@}'}]"
		echo 'components:'
		for component; do echo "- manifests/components/$component"; done
	} >"$work/kustomization.yaml"
	kubectl kustomize "$work" >"$out/$file"
}

cd "$(dirname -- "$0")/../.."
check_input
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
out=$work/dist
mkdir "$out"
cp -R manifests "$work/manifests"

if [ "$mode" = publish ]; then
	build_image -push "$repository"
else
	build_image -programs "$out" -output "$out/metrics-server-image.tar"
fi
write_chart
write_manifests metrics-server.yaml
write_manifests metrics-server-migration.yaml migration
write_manifests metrics-server-high-availability.yaml high-availability

if [ "$mode" = publish ]; then
	charts=oci://${repository%/*}/charts
	helm push "$out"/metrics-server-*.tgz "$charts"
	mkdir -p dist
	cp "$out"/* dist
	echo "Published $repository:$tag, and its chart. The manifests are in dist/. To install:"
	echo "  helm install metrics-server $charts/metrics-server --version ${VERSION#v} --namespace kube-system --wait"
	exit
fi

write_plugin
write_sboms
(cd "$out" && LC_ALL=C && sha256sum -- * >"$work/checksums.txt" && mv "$work/checksums.txt" .)

rm -rf dist
mv "$out" dist
ls dist
echo "The manifests and the chart name $repository:$tag"
echo "The krew manifest, usage.yaml, names archives under $downloads"
echo 'Not checked for known vulnerabilities: run make vulncheck, which needs to reach the Go vulnerability database.'
