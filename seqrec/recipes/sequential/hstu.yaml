# Gated attention, biased by distance and elapsed time, with a softmax over uniform draws.
model: {kind: hstu}
objectives:
  sampled: {loss: softmax, negatives: 512, shared: true, unseen: false}
train: {patience: 6}
