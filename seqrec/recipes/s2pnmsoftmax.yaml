# S2PNM for ranking, with softmax cross-entropy in place of the squared error.
extends: s2pnm
objectives: {squared_error: null, next_item: {}}
pretrain:
  objectives: {squared_error: null, next_item: {}}
