# The tracing study in small, on a CPU: pretrain, tune, choose, trace and adapt.
study: earmark_tracing.starter.StarterStudy
pretraining: {recipe: tts/pretrain-tiny}
tuning: {recipe: tts/adversarial-tiny}
detector: {recipe: tracing/detector-tiny}
vocoder:
  class_path: earmark_models.tts.griffin_lim.GriffinLim
  init_args: {bands: 40, iterations: 8}
other_vocoders:
  80-bands:
    class_path: earmark_models.tts.griffin_lim.GriffinLim
adaptation_options:
  model.lr: 2.0e-3
  trainer.max_steps: 30
