# The UFRec paper's search over K, τ and λ: 144 points.
objectives.future.horizon: [2, 3, 4, 5]
objectives.future.temperature: [1, 2, 3, 4, 5, 6]
objectives.future.contrast: [0.01, 0.05, 0.1, 0.2, 0.5, 1]
