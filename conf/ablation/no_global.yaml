# @package _global_
ablation: no_global  # changes the score, not the weights: see methods/ppn/options.py
