# A ridge regression of each item on the others (EASE).
model: {kind: ease}
adapt: [model.decay, model.penalty]
