# CL4SRec with two more operators, which bring in similar items.
extends: cl4srec
objectives:
  augmented:
    operators: {substitute: 0.1, insert: 0.4}
