# ICSRec with soft labels over the next three items, and hard negatives.
extends: icsrec
objectives:
  next_item: null
  soft_labels: {}
  same_target: {hard: {}, temperature: 4}
