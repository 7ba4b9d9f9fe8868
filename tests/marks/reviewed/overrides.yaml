format: 1
overrides:
  ada:
    2: {points: 18, out_of: 20, reason: Clear, upload: "b3607fb9db144adb503f"}
  bo:
    2: {points: 18, out_of: 20, reason: Clear, upload: "0673ad56c9690e09df51"}
