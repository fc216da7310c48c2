# The tracing paper's four tables. docs/tracing.md has the command. Give --detectors (SLS, Mamba
# and AASIST-L), --base, --vocoder, --other_vocoders, --run or --train, --dev, --utmos, --ecapa and
# --benchmarks; and under --paths each dataset and speaker list that is named here.
study: earmark_tracing.study.TracingStudy
corpora:
  LibriSpeech: {dataset: test-clean, clips: 800, speaker_count: 40}
  VCTK: {dataset: vctk, speakers: vctk-test-speakers, clips: 1354, join: 2}  # 68 speakers
  VoxPopuli: {dataset: voxpopuli, clips: 800, speaker_count: 40}
tuning: {recipe: tts/adversarial}
dev_clips: 800
whisper: openai/whisper-large-v3
adapt: SLS
adaptation:
  LibriSpeech:
    {dataset: train-clean-100, clips: 2580, speaker_count: 20, round_trip: 24000, level: match}
  VCTK: {dataset: vctk, speakers: vctk-train-speakers, clips: 2578}  # 20 speakers
seeds: [1234, 42, 913]
training_seeds: [1, 2, 3]
published_scores: true
