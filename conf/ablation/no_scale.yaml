# @package _global_
ablation: no_scale  # changes the score, not the weights: see methods/ppn/options.py
