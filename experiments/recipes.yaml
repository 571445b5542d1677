# What each table trains, as Hydra overrides, at each scale of `posekit reproduce`.
# `instead` swaps a value that a table's rows set for a cheaper one.

ppn_mpii: &ppn
  paper: Sekii, Pose Proposal Networks, ECCV 2018
  data: mpii
  metric: mpii-ap
  people: 25000  # in train and val together; with fewer, the data is a subset
  cases: 350  # the groups, people or photos of the whole validation split
  gpus: 2  # the paper's; each has its own batch norm statistics
  scales:
    paper:
      overrides: [experiment=ppn_mpii]
    small:
      overrides: &ppn_small
        - model=ppn
        - init=imagenet
        - size=384
        - schedule.steps=1000
        - augment.crop=256
        - augment.person_size=200
        - augment.zoom=[0.4,1.8]
        - trainer.validations=1
    tiny:
      overrides: &ppn_tiny
        - model=ppn
        - model.architecture.widths=[8,8]
        - model.decoding.max_proposals=5
        - &tiny [init=random, size=64, schedule.steps=2, batch_size=2, data.limit=4, threshold=0.3, optimizer.kind=adamw,
                 optimizer.ema=false, logger=csv, trainer.validations=1, trainer.workers=0]
      instead: &tiny_backbones
        backbone: {resnet18.tv_in1k: test_resnet, resnet50.tv_in1k: test_byobnet, resnet101.tv_in1k: test_efficientnet}

ppn_mpii_single:
  <<: *ppn
  metric: pckh
  cases: 2958
  scales:
    paper:
      overrides: [experiment=ppn_mpii_single]
    small:
      overrides: [*ppn_small, &single [model.loss.limb=0.0, model.decoding.single_person=true]]
    tiny:
      overrides: [*ppn_tiny, *single]
      instead: *tiny_backbones

mpn_coco: &mpn
  paper: Bai et al., Multistage Polymerization Network for Multiperson Pose Estimation
  data: coco
  metric: coco
  people: 156000
  cases: 5000
  gpus: 2
  boxes: person_detection_results/COCO_val2017_detections_AP_H_56_person.json
  scales:
    paper:
      overrides: [experiment=mpn_coco]
    small: &mpn_small
      overrides: [model=mpn, model.architecture.width=64, size=128, schedule.steps=1500, trainer.validations=1]
      instead: &few_blocks
        model.architecture.blocks: {8: 1, 16: 2, 24: 3, 32: 4}
    tiny: &mpn_tiny
      overrides: [model=mpn, model.architecture.width=16, *tiny]
      instead: *few_blocks

mpn_mpii:
  <<: *mpn
  data: mpii
  metric: pckh
  people: 25000
  cases: 2958
  boxes: null
  scales:
    paper:
      overrides: [experiment=mpn_mpii]
    small: *mpn_small
    tiny: *mpn_tiny
