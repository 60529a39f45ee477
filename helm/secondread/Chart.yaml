apiVersion: v2
name: secondread
description: A second reader for breast histopathology. Research software, not a medical device.
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
