# Whatever --data names.
path: null       # used when there is no --data
source: null     # or a function of your own that gives a Dataset, named by its _target_
published: null  # where a missing data set can be had
metric: null     # the data set's own
split: null      # the one to score: val, or else test
repeats: null    # how often an epoch shows each --data, such as [3, 1, 1]
set_aside: auto  # the share of the training photos to validate on; auto is 0 with a val or test split, else 0.1
limit: null      # at most this many photos of each split, for a quick try
