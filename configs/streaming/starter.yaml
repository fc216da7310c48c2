# The streaming study in small, on the starter set, with codecs that need no system library. A probe
# encodes each prefix afresh, so the step is long.
study: earmark_streaming.study.StreamingStudy
starter: true
channels: [clean, g711-ulaw]
codecs: [g711-ulaw, "mp3:bitrate=16k"]
losses: [0.0]
step: 1.0
