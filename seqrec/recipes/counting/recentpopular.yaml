# The items with the most training events of late, for everyone.
model: {kind: recentpopular}
