# Nothing here is part of a run's identity.
accelerator: auto  # CUDA, then Apple's MPS, then the CPU
devices: 1         # of each node: a count, auto for all, or a list of GPUs
nodes: 1
parallel: 1        # how many of a sweep's jobs run at once; auto is one for each GPU
precision: auto    # mixed on CUDA, 32-true elsewhere
cuda_graph: true   # on one GPU, replay the forward and backward pass as one graph
workers: auto
memory_gb: 2       # training photos stay decoded if they fit in this
save_minutes: 3
validations: 4     # spread evenly over the run; the last scores the final weights
progress: true
