# SASRec, and contrast between prefixes that the same item follows.
extends: sasrec
objectives:
  same_target: {}
