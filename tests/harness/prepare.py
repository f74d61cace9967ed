"""Downloads and compiles what the tests would otherwise get on first use."""

from .drivers import JAVA_4, JAVA_5, go_program, java_classes
from .maven import ARTIFACTS, classpath
from .s3 import MINIO, conda_programs
from .sdk_programs import java_sdk_classpath, node_sdk_folder
from .spring import spring_classpath

if __name__ == "__main__":
    for version in ARTIFACTS:
        classpath(version)
    java_classes(JAVA_4)
    java_classes(JAVA_5)
    go_program()
    java_sdk_classpath()
    node_sdk_folder()
    spring_classpath()
    conda_programs(MINIO)
