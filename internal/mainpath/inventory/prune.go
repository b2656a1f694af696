package inventory

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
)

// fieldMask says which protobuf fields to keep. Its index is the field number. A nil entry drops the field, an empty
// one keeps the whole field, and any other is the mask for the fields inside it.
type fieldMask []fieldMask

// pruner removes the fields that a record does not need. The library then decodes the object several times faster. It
// is not safe for concurrent use.
type pruner struct {
	mask   fieldMask
	buffer []byte
}

// nodeMask keeps what nodeRecord reads. Most of a node is its images and managed fields.
func nodeMask() fieldMask {
	whole := fieldMask{}
	// Name, resourceVersion, labels and annotations.
	metadata := fieldMask{1: whole, 6: whole, 11: whole, 12: whole}
	// Capacity, allocatable, the type and status of conditions, addresses, daemonEndpoints and nodeInfo.
	status := fieldMask{1: whole, 2: whole, 4: {1: whole, 2: whole}, 5: whole, 6: whole, 7: whole}
	return fieldMask{1: metadata, 3: status}
}

// podMask keeps what podRecord reads.
func podMask(keepClaims bool) fieldMask {
	whole := fieldMask{}
	// Name, resources and restartPolicy.
	container := fieldMask{1: whole, 8: whole, 24: whole}
	// Name, state, and the limits of resources.
	containerStatus := fieldMask{1: whole, 2: whole, 11: {1: whole}}
	// Name, namespace, uid, resourceVersion, creationTimestamp, labels and annotations.
	metadata := fieldMask{1: whole, 3: whole, 5: whole, 6: whole, 8: whole, 11: whole, 12: whole}
	// Containers, nodeName, hostNetwork, initContainers, runtimeClassName, overhead and resources.
	spec := fieldMask{2: container, 10: whole, 11: whole, 20: container, 29: whole, 32: whole, 40: whole}
	if keepClaims {
		// Of volumes: the name, and the sources persistentVolumeClaim and ephemeral.
		spec[1] = fieldMask{1: whole, 2: {10: whole, 29: whole}}
	}
	// Phase, startTime, the statuses of containers, init and ephemeral containers, and the limits of resources.
	status := fieldMask{
		1: whole, 7: whole, 8: containerStatus, 10: containerStatus, 13: containerStatus, 20: {1: whole},
	}
	return fieldMask{1: metadata, 2: spec, 3: status}
}

// pruning returns an unmarshal function that prunes first. It is not safe for concurrent use.
func pruning[Object any](mask fieldMask, unmarshal func(*Object, []byte) error) func(*Object, []byte) error {
	p := pruner{mask: mask}
	return func(into *Object, wire []byte) error { return unmarshal(into, p.prune(wire)) }
}

// prune returns what is kept of a message, which is valid until the next call.
func (p *pruner) prune(wire []byte) []byte {
	pruned, ok := p.mask.prune(p.buffer[:0], wire)
	if !ok {
		// Pass a malformed message on unchanged, so that the library reports the error.
		return wire
	}
	p.buffer = pruned
	return pruned
}

// prune appends the fields of message that the mask keeps.
func (m fieldMask) prune(kept, message []byte) (_ []byte, ok bool) {
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil, false
		}
		field := message[:length]
		message = message[length:]
		switch {
		case int(number) >= len(m) || m[number] == nil:
		case len(m[number]) == 0 || wireType != protowire.BytesType:
			kept = append(kept, field...)
		default:
			kept, ok = m[number].pruneNested(kept, field)
			if !ok {
				return nil, false
			}
		}
	}
	return kept, true
}

func (m fieldMask) pruneNested(kept, field []byte) (_ []byte, ok bool) {
	_, _, tagLength := protowire.ConsumeTag(field)
	content, _ := protowire.ConsumeBytes(field[tagLength:])
	lengthAt, contentAt := len(kept)+tagLength, len(kept)+len(field)-len(content)
	// The object in a watch event has the same prefix as a whole response.
	content, _ = bytes.CutPrefix(content, []byte(protobufMagic))
	header := field[:len(field)-len(content)]
	kept, ok = m.prune(append(kept, header...), content)
	if !ok {
		return nil, false
	}
	// Write the new length over the old one, as a varint with the same number of bytes. It always fits, because pruning
	// only makes a field shorter.
	length := len(kept) - contentAt
	for i := lengthAt; i < contentAt; i++ {
		kept[i] = byte(length) | 0x80
		length >>= 7
	}
	kept[contentAt-1] &^= 0x80
	return kept, true
}
