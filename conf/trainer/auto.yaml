# Nothing here is part of a run's identity. Any argument of Lightning's Trainer can join it: +trainer.NAME=VALUE
accelerator: auto  # CUDA, then Apple's MPS, then the CPU
devices: 1         # of each node: a count, auto for all, or a list of GPUs
nodes: 1
parallel: 1        # how many of a sweep's jobs run at once; auto fills the GPUs
precision: auto    # mixed on CUDA and on a CPU with bfloat16, 32-true elsewhere
compile: false     # torch.compile the training pass; it needs a C++ compiler and a minute to start
cuda_graph: true   # on one GPU, replay the forward and backward pass as one graph
workers: auto
memory_gb: auto    # training photos stay decoded if they fit in this; auto is 2
save_minutes: 3
validations: 4     # spread evenly over the run; the last scores the final weights
progress: true
