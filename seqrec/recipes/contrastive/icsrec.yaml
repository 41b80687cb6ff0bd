# DuoRec with contrast between each prefix and its intent, a cluster of prefixes.
extends: duorec
objectives:
  same_target: {weight: 0.1, intent: 0.2, spare_same_target: true}
train: {patience: 6}
