apiVersion: v2
name: metrics-server
description: Written for tests, with the names, selectors, role and flags that an installation of upstream has.
version: 3.13.1
