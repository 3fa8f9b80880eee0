<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>org.tilesmith.Workbench</id>
  <name>Tilesmith</name>
  <summary>Tune ONNX models for a CPU and export them as libraries</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <description>
    <p>
      Tilesmith opens an ONNX model, searches for the fastest loop schedule of each of its kernels, and exports a
      library that needs only the C library. The workbench shows tuning live, and each schedule's loops, LLVM IR and
      assembly side by side.
    </p>
  </description>
  <launchable type="desktop-id">tilesmith-workbench.desktop</launchable>
  <provides>
    <binary>tilesmith-workbench</binary>
    <mediatype>application/x-onnx</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
