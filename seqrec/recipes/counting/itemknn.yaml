# The items that share most users with a history's own.
model: {kind: itemknn}
adapt: [model.decay, model.shrink, model.neighbours]
