"""The evaluation metrics, as plain functions of the ground truth and the predictions.

A *person* is labelled and a *pose* is predicted. Shapes use P for people, D for poses and K for joints.
"""
