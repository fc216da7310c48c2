# F5-TTS at its released size from scratch, with its published optimiser.
model:
  class_path: earmark_training.flow_matching.FlowMatchingTask
  init_args:
    synthesiser:
      class_path: earmark_models.tts.f5.F5TTS
      init_args:
        variant: bigvgan
    lr: 7.5e-5
    warm_up: 20000
data:
  class_path: earmark_data.speech_pairs.SpeechPairs
  init_args:
    batch_size: 32
trainer:
  max_steps: 1200000
  gradient_clip_val: 1.0
