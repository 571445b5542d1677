"""Pose Proposal Networks (Sekii, ECCV 2018).

Each cell of a grid proposes a box for every *target*. Target 0 is the person, and the others are the *parts*,
which are mostly the skeleton's joints. Parts are grouped into people by one of two kinds of link. With
*window links*, the paper's, a cell scores a limb to each cell in a window around it (`parse.py`). With
*vector links*, a person's cell points at each of its joints (`snap.py`).

Shapes use B for the batch, T targets, L = T - 1 limbs, K joints, P labelled people, N detected people,
M proposals for each target, and H and W for the grid.
"""
