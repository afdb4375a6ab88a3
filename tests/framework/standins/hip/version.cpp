// The one file that is compiled for each major version.
namespace standin_hip {

const char* built_version() { return STANDIN_VERSION; }

}  // namespace standin_hip
