# Trains the bundled models again; docs/models.md describes DATA. Repeat a target to resume it.
BUNDLED = $(RUNS)/bundled
COCO = $(DATA)/coco
LSP = $(DATA)/lsp
LSP_EXTENDED = $(DATA)/lsp_extended
LABELS = annotations/person_keypoints_default.json
LABEL = $(POSEKIT) label --model hf:facebook/detr-resnet-50 --size 640 --refine "$(BUNDLED)/teacher" --threshold 0.4

# How often an epoch shows COCO as it is, and the model-labelled COCO, LSP and pool.
bundled: FINDER_MIX = 'data.repeats=[1,4,1,2]'
bundled: REFINER_MIX = 'data.repeats=[2,1,1,1]'

# $(call train_bundled,FOLDER,ARGUMENTS) trains the three models, and exports them to FOLDER/weights.
define train_bundled
	$(POSEKIT) train $(2) experiment=bundled_ppn $(FINDER_MIX) --out "$(1)/ppn_fast" $(ARGS)
	$(POSEKIT) train $(2) experiment=bundled_mpn $(REFINER_MIX) --out "$(1)/mpn_fast" $(ARGS)
	$(POSEKIT) train $(2) experiment=bundled_accurate $(REFINER_MIX) --out "$(1)/accurate" $(ARGS)
	for model in ppn_fast mpn_fast accurate; do \
		$(POSEKIT) export "$(1)/$$model" --half --out "$(1)/weights/$$model.onnx" || exit; done
	for model in ppn_fast mpn_fast; do \
		$(POSEKIT) export "$(1)/$$model" --int8 --data "$(COCO)" --out "$(1)/weights/$$model.int8.onnx" || exit; done
endef

.PHONY: bundled bundled-coco

bundled: $(foreach set,coco lsp pool,$(BUNDLED)/labelled/$(set)/$(LABELS)) ## train the bundled models again; DATA holds their data
	$(call train_bundled,$(BUNDLED),--data "$(COCO)" $(foreach set,coco lsp pool,--data "$(BUNDLED)/labelled/$(set)"))

bundled-coco: install ## train the same models on all of COCO, which DATA holds as coco/
	$(call train_bundled,$(RUNS)/bundled-coco,--data "$(COCO)" data.set_aside=0 epochs=200)

# last.ckpt exists before a run has finished, so a file of our own marks the end.
$(BUNDLED)/teacher.finished: | install
	$(POSEKIT) train --data "$(COCO)" --data "$(LSP)" --data "$(LSP_EXTENDED)" experiment=bundled_teacher \
		'data.repeats=[4,2,1]' --out "$(BUNDLED)/teacher" $(ARGS)
	touch $@

$(BUNDLED)/pool/boxes.json: | install
	$(BIN)/python experiments/bundled/gather_pool.py "$(DATA)/pool" "$(BUNDLED)/pool" "$(COCO)" "$(LSP)"

$(BUNDLED)/labelled/coco/$(LABELS): $(BUNDLED)/teacher.finished
	$(LABEL) --complete "$(COCO)" --out "$(BUNDLED)/labelled/coco"

$(BUNDLED)/labelled/lsp/$(LABELS): $(BUNDLED)/teacher.finished
	$(LABEL) --complete "$(LSP)" "$(LSP_EXTENDED)" --out "$(BUNDLED)/labelled/lsp"

$(BUNDLED)/labelled/pool/$(LABELS): $(BUNDLED)/teacher.finished $(BUNDLED)/pool/boxes.json
	$(LABEL) "$(BUNDLED)/pool/photos" --boxes "$(BUNDLED)/pool/boxes.json" --out "$(BUNDLED)/labelled/pool"
