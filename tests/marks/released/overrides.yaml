# Marks that you set yourself, by student and step. Run `batchlab grade` again to apply them.
# Students see the reason on their feedback page.
format: 1
overrides:
#  ada:
#    6: {points: 15, reason: "Showed the Poisson model in office hours."}
  bo:
    8: {points: 5, reason: "Showed the p99 in office hours."}
