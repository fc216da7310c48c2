# A tiny F5-TTS for a CPU. Its vocoder is the one in tts/adversarial-tiny.
model:
  class_path: earmark_training.flow_matching.FlowMatchingTask
  init_args:
    synthesiser:
      class_path: earmark_models.tts.f5.F5TTS
      init_args:
        variant: v1
        sample_rate: 16000
        bands: 40
        width: 64
        depth: 2
        heads: 2
        text_width: 16
        text_depth: 1
        steps: 8
        guidance: 1.0
    lr: 5.0e-3
    warm_up: 20
    dropout: 0.0
data:
  class_path: earmark_data.speech_pairs.SpeechPairs
  init_args:
    batch_size: 4
    max_duration: 8
trainer:
  max_steps: 600
  gradient_clip_val: 1.0
  check_val_every_n_epoch: null
  val_check_interval: 200
