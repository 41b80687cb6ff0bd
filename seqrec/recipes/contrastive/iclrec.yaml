# CL4SRec with contrast between each view and its intent, a cluster of histories.
extends: cl4srec
objectives:
  augmented: {intent: 0.1}
