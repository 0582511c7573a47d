#include "tests/preload/abi/declarations.h"

#include <clang-c/Index.h>

#include <memory>
#include <stdexcept>

namespace gpuguard::test {
namespace {

std::string Take(CXString text) {
  const char* letters = clang_getCString(text);
  std::string copy = letters != nullptr ? letters : "";
  clang_disposeString(text);
  return copy;
}

std::string NameOf(CXCursor cursor) { return Take(clang_getCursorSpelling(cursor)); }

std::string FileOf(CXCursor cursor) {
  CXFile file = nullptr;
  clang_getFileLocation(clang_getCursorLocation(cursor), &file, nullptr, nullptr, nullptr);
  return Take(clang_getFileName(file));
}

void AddFields(CXType record, const std::string& prefix, int64_t base, Shape& shape) {
  std::vector<CXCursor> members;
  const auto collect = [](CXCursor member, CXClientData list) {
    static_cast<std::vector<CXCursor>*>(list)->push_back(member);
    return CXVisit_Continue;
  };
  clang_Type_visitFields(record, collect, &members);
  for (const CXCursor& member : members) {
    const CXType type = clang_getCanonicalType(clang_getCursorType(member));
    const std::string path = prefix + NameOf(member);
    const Field field{base + clang_Cursor_getOffsetOfField(member) / 8, clang_Type_getSizeOf(type),
                      type.kind == CXType_Record};
    shape.fields[path] = field;
    if (field.is_struct) AddFields(type, path + ".", field.offset, shape);
  }
}

Shape::Kind KindOf(CXTypeKind kind) {
  if (kind == CXType_Void) return Shape::kVoid;
  if (kind == CXType_Pointer) return Shape::kPointer;
  if (kind == CXType_Record) return Shape::kStruct;
  const bool integer = kind == CXType_Enum || (kind >= CXType_Bool && kind <= CXType_LongLong);
  return integer ? Shape::kInteger : Shape::kOther;
}

Shape ShapeOf(CXType declared) {
  const CXType type = clang_getCanonicalType(declared);
  Shape shape;
  shape.kind = KindOf(type.kind);
  shape.size = clang_Type_getSizeOf(type);
  shape.name = NameOf(clang_getTypeDeclaration(type));
  if (shape.kind == Shape::kStruct) AddFields(type, "", 0, shape);
  return shape;
}

Function FunctionOf(CXCursor cursor) {
  Function function{ShapeOf(clang_getCursorResultType(cursor)), {}};
  for (int i = 0; i < clang_Cursor_getNumArguments(cursor); ++i) {
    const CXCursor argument = clang_Cursor_getArgument(cursor, i);
    const CXType type = clang_getCanonicalType(clang_getCursorType(argument));
    Parameter& parameter = function.parameters.emplace_back();
    parameter.name = NameOf(argument);
    parameter.shape = ShapeOf(type);
    if (type.kind != CXType_Pointer) continue;
    parameter.pointee = ShapeOf(clang_getPointeeType(type));
    parameter.writable = clang_isConstQualifiedType(clang_getPointeeType(type)) == 0;
  }
  return function;
}

void AddVariable(CXCursor cursor, Declarations& into) {
  CXEvalResult result = clang_Cursor_Evaluate(cursor);
  if (result == nullptr) return;
  if (clang_EvalResult_getKind(result) == CXEval_Int) {
    into.constants.emplace(
        NameOf(cursor), Constant{clang_EvalResult_getAsLongLong(result), "", "", FileOf(cursor)});
  }
  clang_EvalResult_dispose(result);
}

CXChildVisitResult Visit(CXCursor cursor, CXCursor parent, CXClientData data) {
  auto& into = *static_cast<Declarations*>(data);
  switch (cursor.kind) {
    case CXCursor_Namespace:
      return NameOf(cursor) == "std" ? CXChildVisit_Continue : CXChildVisit_Recurse;
    case CXCursor_LinkageSpec:
    case CXCursor_UnexposedDecl:  // How libclang 14 reports extern "C".
    case CXCursor_EnumDecl:
      return CXChildVisit_Recurse;
    case CXCursor_EnumConstantDecl:
      into.constants.emplace(
          NameOf(cursor), Constant{clang_getEnumConstantDeclValue(cursor), NameOf(parent),
                                   Take(clang_Cursor_getRawCommentText(cursor)), FileOf(cursor)});
      break;
    case CXCursor_VarDecl:
      AddVariable(cursor, into);
      break;
    case CXCursor_StructDecl:
      into.struct_files.emplace(NameOf(cursor), FileOf(cursor));
      break;
    case CXCursor_FunctionDecl:
      if (clang_Cursor_isNull(clang_getCursorDefinition(cursor)) != 0) {
        into.functions.emplace(Take(clang_Cursor_getMangling(cursor)), FunctionOf(cursor));
      }
      break;
    default:
      break;
  }
  return CXChildVisit_Continue;
}

std::string ErrorsIn(CXTranslationUnit unit) {
  std::string errors;
  for (unsigned i = 0; i < clang_getNumDiagnostics(unit); ++i) {
    CXDiagnostic diagnostic = clang_getDiagnostic(unit, i);
    if (clang_getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error) {
      errors += Take(clang_formatDiagnostic(diagnostic, CXDiagnostic_DisplaySourceLocation)) + "\n";
    }
    clang_disposeDiagnostic(diagnostic);
  }
  return errors;
}

}  // namespace

void Parse(const std::string& source, const std::vector<std::string>& flags, Declarations& into) {
  std::vector<const char*> arguments = {"-w"};
  for (const std::string& flag : flags) arguments.push_back(flag.c_str());
  CXUnsavedFile file{"source.cpp", source.c_str(), source.size()};
  const std::unique_ptr<void, decltype(&clang_disposeIndex)> index(clang_createIndex(0, 0),
                                                                   clang_disposeIndex);
  const std::unique_ptr<CXTranslationUnitImpl, decltype(&clang_disposeTranslationUnit)> unit(
      clang_parseTranslationUnit(index.get(), file.Filename, arguments.data(),
                                 static_cast<int>(arguments.size()), &file, 1,
                                 CXTranslationUnit_None),
      clang_disposeTranslationUnit);
  const std::string errors = unit != nullptr ? ErrorsIn(unit.get()) : "libclang did not start";
  if (!errors.empty()) throw std::runtime_error(errors);
  clang_visitChildren(clang_getTranslationUnitCursor(unit.get()), Visit, &into);
}

}  // namespace gpuguard::test
