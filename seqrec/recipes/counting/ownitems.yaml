# A user's own items by frequency and recency, then the popular ones.
model: {kind: ownitems}
adapt: [model.decay, model.popularity, model.others]
