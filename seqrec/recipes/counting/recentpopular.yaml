# The items with the most users of late, for everyone.
model: {kind: recentpopular}
