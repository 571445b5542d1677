# make ppn-table5 DATA=/data/mpii SEEDS=0,1,2 TRAINER=ddp SCALE=paper ARGS='--rows ResNet-18'
WITH_DATA = $(if $(DATA),--data "$(DATA)")
WITH_VIDEO = $(if $(VIDEO),--video "$(VIDEO)")
TABLE_OPTIONS = $(WITH_DATA) $(if $(SEEDS),--seeds "$(SEEDS)") $(if $(TRAINER),--trainer "$(TRAINER)") \
	$(if $(SCALE),--scale "$(SCALE)") --runs "$(RUNS)" $(ARGS)

.PHONY: ppn-table1 ppn-table2 ppn-table3-4 ppn-table5 ppn-figure5 ppn-figure6
.PHONY: mpn-table1 mpn-table2 mpn-table3 mpn-table4 mpn-figure5 mpn-figure6
.PHONY: bench bench-own bench-features

ppn-table1: install ## PPN, Table 1: PCKh on MPII's single people
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

ppn-table2: install ## PPN, Table 2: the single-person network's cost and speed
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

ppn-table3-4: install ## PPN, Tables 3 and 4: multi-person AP by backbone
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

ppn-table5: install ## PPN, Table 5: the parse's ablations
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

ppn-figure5: install ## PPN, Figure 5: accuracy against speed, beside the paper's test set
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

ppn-figure6: install ## PPN, Figure 6: accuracy against speed, beside the paper's validation set
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

mpn-table1: install ## MPN, Table 1: attention modules
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

mpn-table2: install ## MPN, Table 2: the place of SAM's shuffle
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

mpn-table3: install ## MPN, Table 3: COCO
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

mpn-table4: install ## MPN, Table 4: PCKh on MPII
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

mpn-figure5: install ## MPN, Figure 5: the number of MPBs
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

mpn-figure6: install ## MPN, Figure 6: cascade and skip connections
	$(POSEKIT) reproduce $@ $(TABLE_OPTIONS)

bench: install ## speed beside YOLO26n-pose; DATA names COCO, VIDEO a video
	$(POSEKIT) ratios peer $(WITH_DATA) $(WITH_VIDEO) --out "$(RUNS)/speed" $(ARGS)

bench-own: install ## speed against posekit's own baselines
	$(POSEKIT) ratios own $(WITH_DATA) $(WITH_VIDEO) --out "$(RUNS)/speed" $(ARGS)

bench-features: install ## each feature's time, from Python and as a command; DATA names COCO
	$(BIN)/python -m posekit.benchmarks.features "$(or $(DATA),data/coco)"
