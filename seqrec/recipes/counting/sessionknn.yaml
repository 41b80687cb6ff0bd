# The items of the sessions or users most like a history (V-SKNN).
model: {kind: sessionknn}
adapt: [model.decay, model.neighbours, model.sharpness, model.rarity]
