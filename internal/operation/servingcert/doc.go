// Package servingcert lets kube-apiserver verify the server, with no other controller.
//
// The Secret holds a CA and the serving certificate, and all replicas share it. The bundle is the Secret's ca.crt:
// the signing CA, then the former ones. A [Keeper] renews the Secret, and copies the bundle into the caBundle of the
// APIServices. It needs permissions on named objects only, creates none, and never turns verification off.
//
// A round reads all those objects and corrects them. Any replica may write, and resource versions settle races. No
// request fails when the CA changes, because of the order:
//
//  1. The Secret gets the new CA, followed by those in use, and a certificate from it.
//  2. The APIServices get that bundle.
//  3. After caPropagation, each replica serves the new certificate.
//  4. After caOverlap, the former CAs leave the Secret, and so the APIServices.
//
// The last replica to stop removes the bundle from the APIServices.
package servingcert
