module inletplugin

go 1.26.0
