# The items that followed a history's last ones in training.
model: {kind: transitions}
