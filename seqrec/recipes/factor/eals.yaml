# Factors for implicit feedback, fitted by coordinate descent.
model: {kind: eals}
