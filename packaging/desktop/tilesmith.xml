<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-onnx">
    <comment>ONNX model</comment>
    <icon name="tilesmith"/>
    <glob pattern="*.onnx"/>
  </mime-type>
  <mime-type type="text/x-tilesmith-workload">
    <comment>Tilesmith workload</comment>
    <sub-class-of type="text/plain"/>
    <glob pattern="*.workload"/>
  </mime-type>
</mime-info>
